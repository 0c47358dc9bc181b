"""Chooses the files that each platform ships and the order in which its app tries the delegates. It does no I/O.

A *candidate* is a file on a delegate with one set of options. A *chain* is the list of candidates that an app tries in
turn: its first step is the *lead*, and its last step runs on the CPU. The *baseline* is the manifest that the user last
accepted. In every sort key of this package, lower is better.

`selection.py` takes these steps for each platform:

1. `inputs.py` gathers the candidates and the results that count. `timing.py` allows for throttling in their timings,
   and `field.py` pools the timings that users' devices sent in.
2. `groups.py` sorts the targets into groups that each get a chain: one for each measured kind of phone, and a default
   group for all other devices. Each group has a policy (`policies.py`), and holds each candidate together with its
   measurements as a `Contender` (`contender.py`).
3. `filters.py` judges each contender by itself. An *exclusion* keeps it out of the chain. A *lead blocker*, such as a
   missed budget, keeps it from leading but lets it be a fallback.
4. `files.py` ranks the sets of files that could ship. `untimed.py` orders the files if no device timed them, and
   `preference.py` breaks ties by accuracy and size.
5. `chains.py` builds each group's chain. The best set of files that gives every group a chain is the one that ships.
6. `trials.py` adds the candidates that the app may time for itself, and `classes.py` turns the chains into the device
   classes that a loader matches a phone against.
7. `plans.py` writes the plan and a verdict on every candidate, `runner_up.py` describes the next best file, and
   `findings.py` words the problems and warnings. If no file meets a size budget, `size_choices.py` finds the settings
   that would admit each.

For a model that writes text, `generator_timing.py` first adds up the timings of its entry points, and `generator.py`
then has the same steps choose a chain for `decode`.

docs/policies.md gives the rules as users see them.
"""
