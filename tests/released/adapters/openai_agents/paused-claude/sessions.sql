BEGIN TRANSACTION;
CREATE TABLE agent_messages (
                id INTEGER PRIMARY KEY AUTOINCREMENT,
                session_id TEXT NOT NULL,
                message_data TEXT NOT NULL,
                created_at TIMESTAMP DEFAULT CURRENT_TIMESTAMP,
                FOREIGN KEY (session_id) REFERENCES agent_sessions (session_id)
                    ON DELETE CASCADE
            );
INSERT INTO "agent_messages" VALUES(1,'ann','{"content": "Where is my order?", "role": "user"}','2027-01-02 17:07:48');
INSERT INTO "agent_messages" VALUES(2,'ann','{"arguments": "{\"name\":\"billing\"}", "call_id": "call_900030", "name": "load_skill", "type": "function_call", "id": "call_900030"}','2027-01-02 17:07:48');
INSERT INTO "agent_messages" VALUES(3,'ann','{"arguments": "{\"name\":\"shipping\"}", "call_id": "call_900031", "name": "load_skill", "type": "function_call", "id": "call_900031"}','2027-01-02 17:07:48');
INSERT INTO "agent_messages" VALUES(4,'ann','{"call_id": "call_900030", "output": "<skill_content name=\"billing\" id=\"3edf15f51f31b\">\nRefund only what was paid, in \u20ac. The terms are in /srv/skills/billing/references/terms.md.\n\nSkill folder: /srv/skills/billing (the skill''s relative paths start here)\nFiles, to read when needed with load_skill(name=\"billing\", resource=\"PATH\"):\n- references/terms.md\n- tools/invoices.py\nTools, to call through call_skill_tool(skill=\"billing\", tool, arguments):\n{\"tool\": \"invoice\", \"description\": \"Find an invoice.\", \"parameters\": {\"type\": \"object\", \"properties\": {\"number\": {\"type\": \"integer\"}, \"currency\": {\"default\": \"EUR\", \"type\": \"string\"}}, \"additionalProperties\": false, \"required\": [\"number\"]}}\n{\"tool\": \"refund\", \"description\": \"Pay an invoice back.\", \"parameters\": {\"type\": \"object\", \"properties\": {\"number\": {\"type\": \"integer\"}}, \"additionalProperties\": false, \"required\": [\"number\"]}}\n</skill_content id=\"3edf15f51f31b\">", "type": "function_call_output"}','2027-01-02 17:07:48');
INSERT INTO "agent_messages" VALUES(5,'ann','{"call_id": "call_900031", "output": "<skill_content name=\"shipping\" id=\"4394f0693619b\">\nShip on weekdays.\n\nSkill folder: /srv/skills/shipping (the skill''s relative paths start here)\nFiles, to read when needed with load_skill(name=\"shipping\", resource=\"PATH\"):\n- tools/status.py\nTools, to call through call_skill_tool(skill=\"shipping\", tool, arguments):\n{\"tool\": \"status\", \"description\": \"Say where the parcel is.\", \"parameters\": {\"type\": \"object\", \"properties\": {}, \"additionalProperties\": false}}\n</skill_content id=\"4394f0693619b\">", "type": "function_call_output"}','2027-01-02 17:07:48');
INSERT INTO "agent_messages" VALUES(6,'ann','{"id": "msg_call_900032", "content": [{"annotations": [], "text": "Done.", "type": "output_text", "logprobs": []}], "role": "assistant", "status": "completed", "type": "message"}','2027-01-02 17:07:48');
INSERT INTO "agent_messages" VALUES(7,'ann','{"content": "/sql-review SELECT * FROM orders", "role": "user"}','2027-01-02 17:07:48');
INSERT INTO "agent_messages" VALUES(8,'ann','{"id": "msg_call_900033", "content": [{"annotations": [], "text": "Done.", "type": "output_text", "logprobs": []}], "role": "assistant", "status": "completed", "type": "message"}','2027-01-02 17:07:48');
INSERT INTO "agent_messages" VALUES(9,'ann','{"content": "Refund invoice 7.", "role": "user"}','2027-01-02 17:07:48');
INSERT INTO "agent_messages" VALUES(10,'ann','{"arguments": "{\"skill\":\"billing\",\"tool\":\"refund\",\"arguments\":{\"number\":7}}", "call_id": "call_900034", "name": "call_skill_tool", "type": "function_call", "id": "call_900034"}','2027-01-02 17:07:48');
INSERT INTO "agent_messages" VALUES(11,'ann','{"arguments": "{\"name\":\"stock\"}", "call_id": "call_900035", "name": "load_skill", "type": "function_call", "id": "call_900035"}','2027-01-02 17:07:48');
INSERT INTO "agent_messages" VALUES(12,'ann','{"call_id": "call_900035", "output": "<skill_content name=\"stock\" id=\"3ed75de390191\">\nCount the shelves twice.\n\nSkill folder: /srv/skills/stock (the skill''s relative paths start here)\nFiles, to read when needed with load_skill(name=\"stock\", resource=\"PATH\"):\n- tools/count.py\nTools, to call through call_skill_tool(skill=\"stock\", tool, arguments):\n{\"tool\": \"count\", \"description\": \"Count the teapots.\", \"parameters\": {\"type\": \"object\", \"properties\": {}, \"additionalProperties\": false}}\n</skill_content id=\"3ed75de390191\">", "type": "function_call_output"}','2027-01-02 17:07:48');
CREATE TABLE agent_sessions (
                session_id TEXT PRIMARY KEY,
                created_at TIMESTAMP DEFAULT CURRENT_TIMESTAMP,
                updated_at TIMESTAMP DEFAULT CURRENT_TIMESTAMP
            );
INSERT INTO "agent_sessions" VALUES('ann','2027-01-02 17:07:48','2027-01-02 17:07:48');
CREATE INDEX idx_agent_messages_session_id
            ON agent_messages (session_id, id)
        ;
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('agent_messages',12);
COMMIT;
