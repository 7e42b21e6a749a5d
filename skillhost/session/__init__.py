"""One conversation: its system prompt, its loaded skills, and the calls that the model makes.

`Session` (session.py) is the public class. options.py checks its options and makes it, and it passes each job on:

    The loaded skills
        loaded_skills.py   which skills are loaded, and whether their tools are on offer; start reading here
        presentation.py    a loaded skill as the model gets it: its tool names, and its text from wording.py
        rendering.py       filling in a skill's variables and arguments
        host_tools.py      the host's own tools, which a loaded skill puts on offer
        state.py           saving all of this as JSON, and reading it back

    Before a request
        system_prompt.py   what the model was told at the start, with the list of skills from catalog.py
        tool_list.py       the tools on offer; model_tools.py defines the ones that skillhost itself provides
        pinning.py         keeping each loaded skill's text in the history, with the notes from reminders.py
        invocations.py     the user's `/name`
        suggestions.py     naming the unlisted skills that fit a new request

    After a reply
        replies.py         answering all the calls in a reply, with the attachments that media.py allows
        calls.py           routing one call; failures.py and unknown_tools.py handle those that go wrong
        browsing.py        loading, listing and searching skills, and reading their files (resources.py)
        execution.py       running a tool, with approvals.py, time_limits.py and long_results.py
        script_calls.py    running a script or command, from the folder that script_folder.py prepares
        subagents.py       running a `context: fork` skill in a child session
        recall.py          catching up with calls that another session answered
"""
