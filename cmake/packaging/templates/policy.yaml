# The limits on what Squall may strike. `man 5 squall-policy` explains them, and `squall doctor`
# shows those in force.
#
# While every line is a comment, Squall behaves as it does with no policy. To set a limit, write
# a line such as these:
#
#   max_duration: 5m
#   faults: [net.*, process.kill]
#   protect: [postgres, {unit: kubelet}]
#   blackout: [Fri 16:00 to Mon 08:00 UTC]
#   commands: [[systemctl, restart, nginx]]
#
# These are all the keys.
@KEYS@
