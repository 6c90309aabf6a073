squall-policy(5)

# NAME

squall-policy - the limits on what Squall may strike

# SYNOPSIS

_/etc/squall/policy.yaml_

# DESCRIPTION

A YAML map, in which every key is optional. A file of comments alone is the same
as no file. A controller checks its policy before it touches anything, and each
agent checks its own again. The *limits* of an experiment take the same keys,
and can only tighten them.

# KEYS

@KEYS@

# SEE ALSO

*squall*(1), *squall-doctor*(1), and _docs/policy.md_ in Squall's manual.
