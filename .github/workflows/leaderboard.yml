name: Leaderboard

on:
  pull_request:
    paths: ["leaderboard/results/**"]
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  verify:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-latest
    steps:
      # The code and the labels are those of the base branch. Only result files come from the pull request.
      # A pull request can change this file too, so CONTRIBUTING.md asks for a code owner's review of .github/.
      - uses: actions/checkout@v7
        with:
          ref: ${{ github.event.pull_request.base.sha }}
          persist-credentials: false
      - uses: actions/checkout@v7
        with:
          path: .submitted
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"
      - run: pip install .
      - run: rswt leaderboard .submitted/leaderboard/results --verify --labels leaderboard/results >> "$GITHUB_STEP_SUMMARY"

  deploy:
    if: github.event_name == 'push'
    runs-on: ubuntu-latest
    concurrency: pages
    permissions:
      contents: read
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.pages.outputs.page_url }}
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"
      - run: pip install .
      # The web benchmark's screens are our own recordings. The other boards are published without any.
      - run: rswt build --out bench
      - run: rswt leaderboard leaderboard/results --verify > /dev/null
      - run: >-
          rswt leaderboard leaderboard/results --site site
          --repository "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-pages-artifact@v5
        with:
          path: site
      - id: pages
        uses: actions/deploy-pages@v5
