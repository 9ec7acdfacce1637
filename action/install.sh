#!/usr/bin/env bash
# Installs this checkout of oloproof in an environment of its own, apart from the app's.
set -euo pipefail
# Exit 1 would read as a failed rule.
trap 'echo "::error title=oloproof::Exit 5. oloproof could not be installed."; exit 5' ERR

# Isolated mode and our own folder keep the project's files from standing in for pip or venv.
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# The lock may have no wheels for a Python newer than 3.14, so that is the last resort.
python=
for newest in 14 99; do
  fits="import sys; sys.exit(not (3, 11) <= sys.version_info[:2] <= (3, $newest))"
  for candidate in python3 python3.14 python3.13 python3.12 python3.11 /usr/bin/python3; do
    if "$candidate" -I -c "$fits" 2> /dev/null; then
      python=$candidate
      break 2
    fi
  done
done
if [ -z "$python" ]; then
  echo "oloproof needs Python 3.11 to 3.14 on PATH. Add actions/setup-python before this step."
  false
fi

cache=${RUNNER_TOOL_CACHE:-$RUNNER_TEMP}/oloproof-gate
environment=$cache/$("$python" -I action/fingerprint.py)
if [ -x "$environment/bin/python" ]; then
  echo "Reusing $environment"
else
  mkdir -p "$cache"
  fresh=$(mktemp -d "$cache/build.XXXXXXXX")
  "$python" -I -m venv "$fresh"
  pip=("$fresh/bin/python" -I -m pip install --quiet --disable-pip-version-check --no-deps)
  "${pip[@]}" --no-compile --require-hashes --only-binary :all: \
    --requirement requirements.lock --requirement requirements-build.lock
  "${pip[@]}" --no-build-isolation .
  # Linked last, so that jobs which share the cache never see half an install.
  ln -sfn "$fresh" "$environment"
fi

folder=$(mktemp -d "$RUNNER_TEMP/oloproof-XXXXXXXX")
printf 'python=%s\nfolder=%s\n' "$environment/bin/python" "$folder" >> "$GITHUB_OUTPUT"
