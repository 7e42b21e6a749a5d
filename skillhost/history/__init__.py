"""Reading and rewriting a list of messages. Nothing here knows of a session or changes one."""
