# configure turns params.yaml and conf/ into resolved.yaml, and adds digests of the raw data, the given weights and
# your own code. The other stages depend on their own keys in it. A .stamp says what its folder was made from,
# so that sweeps can reuse the folder.
stages:
  configure:
    cmd: python stages/configure.py
    always_changed: true
    outs:
      - resolved.yaml: {cache: false, persist: true} # DVC would otherwise delete it first.

  convert:
    cmd: python stages/convert.py tracked=true
    params:
      - resolved.yaml: [dataset, digests.convert]
    outs: [artifacts/convert, artifacts/convert.stamp]

  mean:
    cmd: python stages/mean.py tracked=true
    deps: [artifacts/convert]
    params:
      - resolved.yaml: [digests.mean]
    outs: [artifacts/mean, artifacts/mean.stamp]

  surgery:
    cmd: python stages/surgery.py tracked=true
    deps: [artifacts/convert, artifacts/mean]
    params:
      - resolved.yaml: [model, seed, digests.surgery]
    outs: [artifacts/surgery, artifacts/surgery.stamp]

  train:
    cmd: python stages/train.py tracked=true
    deps: [artifacts/convert, artifacts/surgery]
    params:
      - resolved.yaml: [solver, augment, loss, seed, device, precision, compile, processes, folds, fold, digests.train]
    outs: [artifacts/train, artifacts/train.stamp]

  score:
    cmd: python stages/score.py tracked=true
    deps: [artifacts/convert, artifacts/train]
    params:
      - resolved.yaml: [prediction, device, folds, fold, digests.score]
    outs: [artifacts/score, artifacts/score.stamp]

metrics:
  - artifacts/score/metrics.json

plots:
  - Loss:
      x: iteration
      y: {artifacts/train/curves.json: smoothed_loss}
      title: Smoothed training loss
  - Validation:
      x: iteration
      y: {artifacts/train/val.json: mean_iu}
      title: Mean IU on val
  - IU per class:
      template: per_class
      x: iu
      y: {artifacts/score/plots/per_class.json: class}
      title: IU per class
  - Confusion:
      template: confusion_shares
      x: prediction
      y: {artifacts/score/plots/confusion.json: truth}
      title: What each class is taken for
  - artifacts/score/pictures
