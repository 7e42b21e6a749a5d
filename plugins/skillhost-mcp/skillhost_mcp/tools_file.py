"""The file in which a skill names the MCP servers that give its tools."""

TOOLS_FILE = "mcp.json"
