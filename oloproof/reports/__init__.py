"""Reports of a gate result: terminal, Markdown, HTML, JUnit and JSON, from one report model."""
