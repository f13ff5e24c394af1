//! MCP messages on raw JSON, and their transports.
