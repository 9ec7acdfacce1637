name: Image

on:
  push:
    tags: ["v*"]

permissions: {}

concurrency:
  group: image-${{ github.ref }}

jobs:
  publish:
    name: Build, try and publish
    runs-on: ubuntu-latest
    timeout-minutes: 30
    permissions:
      contents: read
      packages: write # to push the image
    steps:
      - uses: actions/checkout@11bd71901bbe5b1630ceea73d27597364c9af683 # v4.2.2
        with:
          persist-credentials: false
      - name: Build
        run: |
          docker build --tag oloproof \
            --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" \
            --label "org.opencontainers.image.revision=$GITHUB_SHA" \
            --label "org.opencontainers.image.version=${GITHUB_REF_NAME#v}" .
      - name: Check that the tag is the version inside
        run: test "$(docker run --rm oloproof --version)" = "oloproof-gate ${GITHUB_REF_NAME#v}"
      - name: Gate the starter project
        run: |
          project=$(mktemp -d)
          for command in init gate; do
            docker run --rm --user "$(id -u):$(id -g)" --volume "$project:/project" oloproof "$command"
          done
      - name: Publish
        env:
          TOKEN: ${{ github.token }}
        run: |
          name=ghcr.io/${GITHUB_REPOSITORY,,}
          tags=("${GITHUB_REF_NAME#v}")
          # A pre-release does not become `latest`.
          if [[ $GITHUB_REF_NAME =~ ^v[0-9.]+$ ]]; then tags+=(latest); fi
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$TOKEN"
          for tag in "${tags[@]}"; do
            docker tag oloproof "$name:$tag"
            docker push "$name:$tag"
          done
