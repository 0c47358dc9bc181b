# Each stage depends on its own small file in build/config, so an edit reruns only what it affects.
# `exec` makes the stage a direct child of DVC, so that it ends when DVC is killed.
stages:
  configure:
    desc: Compose params.yaml and conf/, and fingerprint what DVC cannot see
    cmd: exec litepick stage configure
    always_changed: true
    params:
      - params.yaml:
    outs:
      # Never cached: a resolved setting may hold a credential. The stage clears it, unless a file there is the user's.
      - build/config: {cache: false, persist: true}

  convert:
    desc: The float .tflite, the prepared samples, and the source model's outputs on them
    cmd: exec litepick stage convert
    deps: [build/config/convert.json]
    outs: [build/source]

  quantize:
    foreach: ${variants}
    do:
      desc: One .tflite variant, or the reason that there is none
      cmd: exec litepick stage quantize '${item}'
      deps: [build/source, "build/config/variant/${item}.json"]
      outs: ["build/variants/${item}"]

  coreml:
    desc: The converted Core ML models, or the reasons that there are none
    cmd: exec litepick stage coreml
    deps: [build/source, build/config/coreml.json]
    outs: [build/coreml]

  check:
    desc: Accuracy and predicted coverage of every variant, with no device
    cmd: exec litepick stage check
    deps: [build/source, build/variants, build/coreml, build/config/check.json]
    outs: [build/check]

  measure:
    foreach: ${targets}
    do:
      desc: Latency, coverage and accuracy of all candidates on one target
      cmd: exec litepick stage measure '${item}'
      deps: [build/check/index.json, "build/config/target/${item}.json"]
      outs: ["build/results/${item}.json"]

  select:
    desc: The chain for each platform, and a verdict on every candidate
    cmd: exec litepick stage select
    deps: [build/check, build/results, build/config/select.json]
    outs: [build/selection.json]

  bundle:
    desc: What dist/ will hold, and the summary for reviewers
    cmd: exec litepick stage bundle
    deps: [build/selection.json, build/check, build/results, build/config/bundle.json]
    outs: [build/bundle, build/review]

  track:
    desc: Log the run to MLflow
    cmd: exec litepick stage track
    deps: [build/bundle, build/review, build/config/track.json]
    outs:
      # Never cached: DVC would restore the receipt in place of logging a return to an earlier choice.
      - build/tracked.json: {cache: false}

  publish:
    desc: Swap dist/ in whole, or fail and leave it alone
    cmd: exec litepick stage publish
    deps: [build/bundle, build/review, build/tracked.json]
    outs:
      # DVC would delete it before the stage, and relink it file by file afterwards. build/bundle is its cached twin.
      - dist: {cache: false, persist: true}

metrics:
  - build/review/metrics.json

plots:
  - Latency:
      template: bar_horizontal
      x: latency_ms
      y: {build/review/latency.json: candidate}
  - Coverage:
      template: bar_horizontal
      x: coverage
      y: {build/review/coverage.json: candidate}
