"""One conversation: its system prompt, its loaded skills, and the calls that the model makes.

`Session` (session.py) is the public face. options.py makes one, and it hands each job to one part:

    loaded_skills.py   which skills are loaded, and whether their tools are on offer; start reading here
    presentation.py    a loaded skill as the model gets it: tool names, and the text that wording.py writes
    rendering.py       a skill's text with its variables and arguments filled in
    system_prompt.py   what the model was told at the start, with the list of skills from catalog.py
    pinning.py         keeping each loaded skill's text in the history, and the user's `/name` (invocations.py)
    replies.py         answering a model's reply, with the attachments that media.py admits
    suggestions.py     naming the unlisted skills that fit a new request
    calls.py           routing a model's call, to browsing.py (load, read, search) or execution.py (tools, scripts)
    host_tools.py      the host's own tools, which a loaded skill puts on offer
    subagents.py       a `context: fork` skill, run in a child session
    time_limits.py     how long a call may take; long_results.py, how much of its result the model gets
    script_calls.py    a script or command, and the files that it leaves in the workspace
    approvals.py       which code each yes was for
    state.py           all of the above as JSON
"""
