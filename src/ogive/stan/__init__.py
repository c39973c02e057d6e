"""CmdStan, which compiles and runs the Stan programs, and the templates of those programs."""
