"""Faster forms of what plain torch computes. `DUET_KERNELS=off` turns them all off; see `switch`.

| Fast form                           | What it must equal                         | Chosen in             |
|-------------------------------------|--------------------------------------------|-----------------------|
| `cpu_norm`, `gpu_norm`              | SiLU of torch's batch norm                 | `fused_blocks`        |
| `frozen_blocks`                     | the block that it was made from            | `fold_for_inference`  |
| `cpu_divergence`                    | `divergence.by_torch`                      | `divergence`          |
| `cpu_nms`                           | `nms.by_torch`                             | `nms`                 |
| `cpu_sampling`                      | RoIAlign, and deformable attention         | `samples_fast`        |
| `gpu_canvas`                        | `canvas.TileCanvas`, drawn by OpenCV       | `canvas`              |
| `matmul_conv`                       | `torch.conv2d`                             | `for_many_shapes`     |
| `cuda_graphs`                       | calling the function that it was given     | the training stage    |
| `gpu_assigner`                      | Ultralytics' `TaskAlignedAssigner`         | YOLO's loss           |

Only the modules named `cpu_*` import Numba, and only those named `gpu_*` import Triton.
"""
