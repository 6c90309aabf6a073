squall(1)

# NAME

squall - inject faults into running services, and give a verdict

# SYNOPSIS

*squall* _COMMAND_ [_OPTIONS_]++
*squall* [_COMMAND_] *--help*++
*squall --version*

# DESCRIPTION

Squall slows, fails, cuts off and kills the dependencies of a running service.
It watches the service meanwhile, aborts when a limit is broken, and says
whether the service held up. A fault cannot outlive the process that owns it.

Faults need root, Linux 6.1 or later, and cgroup v2. A flag follows its command,
as *--key* _value_ or *--key*=_value_. Quantities need units, as in 300ms or 25%.

# COMMANDS

@COMMANDS@

# EXIT STATUS

*0* passed
	The faults struck, and every check held. Of other commands: done.

*1* failed
	An expectation broke, or the steady state did not return.

*2* invalid
	Bad usage, or a bad file. Nothing was touched.

*3* aborted
	By an abort rule, a signal, *stop*, *halt* or a lost agent.

*4* refused
	By a limit, an empty target or an unsupported fault. Nothing was touched.

*5* inconclusive
	A fault struck nothing, or there was too little data.

*6* error
	Squall failed. It says what is still in place.

# FILES

_/etc/squall/policy.yaml_
	The limits: see *squall-policy*(5). *SQUALL\_POLICY* names another file.

_/etc/squall/settings.yaml_
	The settings of history and webhooks. *SQUALL\_SETTINGS* names another file.

_/etc/squall/fleet_
	A standing fleet's keys and hosts. *SQUALL\_FLEET* names another folder.

_/var/lib/squall_
	The history, the halt and the journal. *SQUALL\_STATE\_DIR* names another folder.

# ENVIRONMENT

*SQUALL\_SERVER*, *SQUALL\_TOKEN*, *SQUALL\_CA*
	A *squall serve* to ask in place of this host, its token, and the certificates to trust.

*NO\_COLOR*
	No colour, unless it is empty.

# EXAMPLES

Slow down one command, and nothing else:

```
sudo squall inject net.delay --delay 200ms -- ping -c 3 127.0.0.1
```

# SEE ALSO

Under the prefix of the installation, usually _/usr_, the manual is in
_share/doc/squall_ and a catalogue of experiments in _share/squall/experiments_.
