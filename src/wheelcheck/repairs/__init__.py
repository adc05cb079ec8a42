"""Repairing a wheel. Start reading at `pipeline.repair_wheel`.

| step | modules |
|---|---|
| plan | `planner` turns faults into a `plan`, with a system's `strategy` and this machine's `library_search` |
| | `includes` and `opened_by_name` add what no load asks for |
| build | `builder` makes the new files, with `python_patch`, `dist_info` and `sbom` |
| audit | `audits` judges the new files as they will be installed, and `left_behind` says what they lack |
| write | `output` packs them into a wheel |
"""
