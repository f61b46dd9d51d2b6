# A class-incremental run from ImageNet that a CPU can finish. Its scores are far below those of a full schedule.
name: voc-clean-start
domains:
  voc: {path: voc}
tasks:
  - {domain: voc, classes: [aeroplane, cat, train]}
  - {domain: voc, classes: [bus, horse]}
detector: {name: faster-rcnn, weights: timm/resnet18.a1_in1k}
methods: [finetune, duet, duet-plus]
training: {epochs: 3, image_size: 128}
