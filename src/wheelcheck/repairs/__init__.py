"""This package repairs a wheel. Start reading at `pipeline.repair_wheel`.

| step | modules |
|---|---|
| plan | `planner` turns faults into a `plan`, with the help of `vendoring`, `name_clashes` and `library_search` |
| | `includes` and `opened_by_name` add what no load asks for |
| | a `strategy` holds what differs between systems, and `anchors` chooses the Python files to patch |
| build | `builder` makes the new files, with `hashed_names`, `python_patch`, `dist_info` and `sbom` |
| | `actions` describes them for the report |
| audit | `audits` judges the new files as they will be installed, and `left_behind` says what they lack |
| write | `output` packs them into a wheel |
"""
