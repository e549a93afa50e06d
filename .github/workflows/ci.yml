name: Test and publish

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest # comes with Java and Chrome
    timeout-minutes: 90
    env:
      UV_TORCH_BACKEND: cpu # CUDA's libraries would fill the runner's disk
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # one check runs the released commit
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: quarto-dev/quarto-actions/setup@v2
      - uses: actions/cache@v4
        with:
          key: downloads-${{ hashFiles('pyproject.toml') }}
          path: ~/.cache/huggingface
      - run: bash .ci/run
      - uses: actions/upload-pages-artifact@v3
        with:
          path: _docs

  publish:
    if: github.event_name == 'push'
    needs: test
    runs-on: ubuntu-latest
    concurrency: pages
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deployment.outputs.page_url }}
    steps:
      - id: deployment
        uses: actions/deploy-pages@v4
