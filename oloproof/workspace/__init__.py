"""The self-hosted workspace: it holds a team's runs and decides them on its own policies.

`core.Workspace` is what every part works with:

    settings     the `OLOPROOF_WORKSPACE_*` variables; `limits` has the other `OLOPROOF_*` ones
    data         the folder that holds everything; `scratch` is for temporary files
    db           SQLite: `db.rows(sql, ...)` reads, and `with db.transaction() as tx` writes
    tokens       `authenticate(secret)` and `by_id(id)`; both give None once a token is revoked
    projects     `get`, `require`, `ensure`, `visible_to`; each has a policy, a pin and a quota
    runs         `store(...)` keeps evidence and decides it, `revising(...)` wraps new
                 labels, `page` and `summary` list, `outcome` feeds `build_report`, and `stored`
                 and `store_of` give the records

Calls on `runs`, but for `page` and `store_of`, block: use `asyncio.to_thread`.

To add a part, subclass `core.Part` and list it in `service.PARTS`. A part brings its tables, its
routes, `start` and `stop`, and may fill two hooks: `session` names the caller of a request with no
bearer token, and `standings` gives judges their trust and their labels.

A route is an `access.Route`. It cannot be built without the roles that may call it and the project
that it touches, and its handler is given the caller only after both are checked. A handler refuses
with `RefusalError(status, message)`; a `ConfigError` becomes 422.

Commands reach the workspace through `client.Client.saved(settings)`. The models that travel are in
`wire`, which imports no server.
"""
