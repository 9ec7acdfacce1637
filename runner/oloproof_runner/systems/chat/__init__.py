"""`system.chat`: its options, the conversation that it sends, and how a reply is recorded."""
