"""Many runs, each in a folder of its own. Asked again, a sweep does only what is missing.

`job.run_job` does one run. Each `on_*` module is a place where it can be called.
"""
