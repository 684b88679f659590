# These files are repros, which run in other environments.
collect_ignore_glob = ["*"]
