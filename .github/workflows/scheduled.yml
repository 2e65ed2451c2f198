# docs/contributing/automation.md describes this workflow, and `nox -s rehearse` runs it without GitHub.
name: Scheduled

on:
  schedule:
    - cron: "17 3 * * 0" # everything
    - cron: "17 3 * * 1-6" # what is new
  workflow_dispatch:
    inputs:
      torch:
        description: "Releases, as for --torch (default: every minor, the nightly and any candidate)"
      flavors:
        description: "cpu, cuda or a tag such as cu126 (default: each source's own)"
      sources:
        description: "Any of pytorch, pypi, conda-forge (default: all)"
      cases:
        description: "Cases, as for -k (default: all)"
      shards:
        description: "How many shards (default: by size)"

permissions: {}

concurrency:
  group: scheduled
  cancel-in-progress: false

env:
  TORCHMATRIX_DISK_BUDGET: 12GB # a hosted runner promises 14

jobs:
  plan:
    name: Plan
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    permissions:
      contents: read
    outputs:
      shards: ${{ steps.plan.outputs.shards }}
      gpu: ${{ steps.plan.outputs.gpu }}
      sweep: ${{ steps.plan.outputs.sweep }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
      - id: plan
        run: >-
          nox -s workflow -- plan --torch="$RELEASES" --flavors="$FLAVORS" --sources="$SOURCES"
          --cases="$CASES" --shards="$SHARDS" --only-new="$ONLY_NEW" --gpu="$HAS_GPU"
        env:
          RELEASES: ${{ inputs.torch }}
          FLAVORS: ${{ inputs.flavors }}
          SOURCES: ${{ inputs.sources }}
          CASES: ${{ inputs.cases }}
          SHARDS: ${{ inputs.shards }}
          ONLY_NEW: ${{ github.event.schedule == '17 3 * * 1-6' }}
          HAS_GPU: ${{ vars.GPU_RUNNER != '' }}
      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: plan
          path: run/plan
          overwrite: true

  measure:
    name: Measure
    needs: plan
    if: needs.plan.outputs.shards != '[]'
    runs-on: ubuntu-24.04
    timeout-minutes: 130
    permissions:
      contents: read
    strategy:
      fail-fast: false
      matrix:
        shard: ${{ fromJSON(needs.plan.outputs.shards) }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: plan
          path: run/plan
      # The runner signals only the step's own process, so the shell must give way.
      - run: exec nox -s workflow -- measure --shard "$SHARD"
        timeout-minutes: 120
        env:
          SHARD: ${{ matrix.shard }}
      - if: always()
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: shard-${{ matrix.shard }}
          path: run/shards
          overwrite: true

  gpu:
    name: Measure on a GPU
    needs: plan
    if: needs.plan.outputs.gpu == 'true'
    runs-on: ${{ vars.GPU_RUNNER }}
    timeout-minutes: 360
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: plan
          path: run/plan
      - run: exec nox -s workflow -- measure --device cuda
        timeout-minutes: 345
      - if: always()
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: shard-gpu
          path: run/shards
          overwrite: true

  sweep:
    name: Sweep
    needs: plan
    if: needs.plan.outputs.sweep == 'true'
    runs-on: ubuntu-24.04
    timeout-minutes: 300
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
      - run: nox -s publish -- --apis --torch all --yes
      - run: nox -s explore -- --sweep --publish --source pypi --torch all --yes
      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: sweep
          path: |
            reports/apis
            reports/rules
            reports/sweep
          overwrite: true

  merge:
    name: Merge
    needs: [plan, measure, gpu, sweep]
    if: ${{ !cancelled() && needs.plan.result == 'success' }}
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    permissions:
      contents: read
    outputs:
      report: ${{ steps.merge.outputs.report }}
      issues: ${{ steps.merge.outputs.issues }}
      results: ${{ steps.merge.outputs.results }}
      # A run on another branch only leaves its report as an artifact.
      official: ${{ github.event_name == 'schedule' || github.ref_name == github.event.repository.default_branch }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: plan
          path: run/plan
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: shard-*
          merge-multiple: true
          path: run/shards
      - if: needs.sweep.result == 'success'
        uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: sweep
          path: run
      - id: merge
        run: nox -s workflow -- merge
      - if: ${{ !cancelled() && steps.merge.outputs.report == 'true' }}
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: report
          path: run/site
          overwrite: true
      - if: ${{ !cancelled() && steps.merge.outputs.report == 'true' }}
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: outbox
          path: run/outbox
          overwrite: true

  pages:
    name: Prepare the site
    needs: merge
    if: ${{ !cancelled() && needs.merge.outputs.official == 'true' && needs.merge.outputs.report == 'true' }}
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: read
      pages: read # to ask whether Pages is on
    outputs:
      enabled: ${{ steps.pages.outputs.enabled }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
      - id: pages
        run: nox -s workflow -- pages
        env:
          GITHUB_TOKEN: ${{ github.token }}
      - if: steps.pages.outputs.enabled == 'true'
        uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: report
          path: run/site
      - if: steps.pages.outputs.enabled == 'true'
        uses: actions/upload-pages-artifact@fc324d3547104276b827a68afc52ff2a11cc49c9 # v5.0.0
        with:
          path: run/site

  deploy:
    name: Deploy the site
    needs: pages
    if: ${{ !cancelled() && needs.pages.result == 'success' && needs.pages.outputs.enabled == 'true' }}
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      pages: write # to deploy
      id-token: write # to prove to Pages where the site comes from
    environment:
      name: github-pages
      url: ${{ steps.deploy.outputs.page_url }}
    steps:
      - id: deploy
        uses: actions/deploy-pages@cd2ce8fcbc39b97be8ca5fce6e763baed58fa128 # v5.0.0

  issues:
    name: Report new changes
    needs: merge
    if: ${{ !cancelled() && needs.merge.outputs.official == 'true' && needs.merge.outputs.issues == 'true' }}
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: read
      issues: write # to open and update them
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: outbox
          path: run/outbox
      - run: nox -s workflow -- issues
        env:
          GITHUB_TOKEN: ${{ github.token }}

  pull-request:
    name: Propose new results
    needs: merge
    if: ${{ !cancelled() && needs.merge.outputs.official == 'true' && needs.merge.outputs.results == 'true' }}
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write # to write the branch
      pull-requests: write # to open and update its pull request
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: outbox
          path: run/outbox
      - run: nox -s workflow -- pull-request
        env:
          GITHUB_TOKEN: ${{ github.token }}

  explore:
    name: Explore the nightly
    if: github.event.schedule == '17 3 * * 0'
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
      - run: >-
          exec nox -s explore -- --source pytorch --torch latest,nightly --minutes 30
          --seed "$GITHUB_RUN_NUMBER" --yes --out run/explored
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: explored
          path: run/explored
          overwrite: true

  triggers:
    name: Try the triggers
    # Once a week, and in a run by hand that is not narrowed to some releases or cases.
    if: github.event.schedule != '17 3 * * 1-6' && !inputs.torch && !inputs.cases
    runs-on: ubuntu-24.04
    timeout-minutes: 240
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
      - run: exec nox -s workflow -- triggers --source pypi
