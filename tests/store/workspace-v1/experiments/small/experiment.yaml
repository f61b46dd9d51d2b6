format: 1
name: small
domains:
  day: {path: /data/day}
  night: {path: /data/night}
tasks:
- domain: day
  classes: [car, person]
- domain: night
  classes: [bus, bicycle]
detector: {name: yolo11-demo}
methods: [duet]
seeds: [0]
training: {epochs: 12, image_size: 96, batch_size: 8, learning_rate: 0.002, device: cpu}
