"""Repairing a wheel. Start reading at `pipeline.repair_wheel`.

| step | modules |
|---|---|
| plan | `planner` turns faults into a `plan`, with a system's `strategy` and this machine's `library_search` |
| build | `builder` makes the new files, with `python_patch`, `dist_info` and `sbom` |
| audit | `audits` judges the new files as they will be installed |
| write | `output` packs them into a wheel |
"""
