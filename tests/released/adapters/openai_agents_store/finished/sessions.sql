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
INSERT INTO "agent_messages" VALUES(2,'ann','{"arguments": "{\"name\":\"billing\"}", "call_id": "call_900036", "name": "load_skill", "type": "function_call", "id": "call_900036"}','2027-01-02 17:07:48');
INSERT INTO "agent_messages" VALUES(3,'ann','{"arguments": "{\"name\":\"shipping\"}", "call_id": "call_900037", "name": "load_skill", "type": "function_call", "id": "call_900037"}','2027-01-02 17:07:48');
INSERT INTO "agent_messages" VALUES(4,'ann','{"call_id": "call_900036", "output": "<skill_content name=\"billing\" id=\"57b6657ff1143\">\nRefund only what was paid, in \u20ac. The terms are in /srv/skills/billing/references/terms.md.\n\nSkill folder: /srv/skills/billing (the skill''s relative paths start here)\nFiles, to read when needed with load_skill(name=\"billing\", resource=\"PATH\"):\n- references/terms.md\n- tools/invoices.py\nTools now available: invoice, refund\n</skill_content id=\"57b6657ff1143\">", "type": "function_call_output"}','2027-01-02 17:07:48');
INSERT INTO "agent_messages" VALUES(5,'ann','{"call_id": "call_900037", "output": "<skill_content name=\"shipping\" id=\"434dae7a72fb\">\nShip on weekdays.\n\nSkill folder: /srv/skills/shipping (the skill''s relative paths start here)\nFiles, to read when needed with load_skill(name=\"shipping\", resource=\"PATH\"):\n- tools/status.py\nTools now available: shipping__status (called status above)\n</skill_content id=\"434dae7a72fb\">", "type": "function_call_output"}','2027-01-02 17:07:48');
INSERT INTO "agent_messages" VALUES(6,'ann','{"id": "msg_call_900038", "content": [{"annotations": [], "text": "Done.", "type": "output_text", "logprobs": []}], "role": "assistant", "status": "completed", "type": "message"}','2027-01-02 17:07:48');
INSERT INTO "agent_messages" VALUES(7,'ann','{"content": "/sql-review SELECT * FROM orders", "role": "user"}','2027-01-02 17:07:48');
INSERT INTO "agent_messages" VALUES(8,'ann','{"id": "msg_call_900039", "content": [{"annotations": [], "text": "Done.", "type": "output_text", "logprobs": []}], "role": "assistant", "status": "completed", "type": "message"}','2027-01-02 17:07:48');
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
INSERT INTO "sqlite_sequence" VALUES('agent_messages',8);
COMMIT;
