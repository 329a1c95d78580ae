"""The `rswt` command, the core's subcommands, and what all subcommands share."""
