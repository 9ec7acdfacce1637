"""The workspace in a browser: server-rendered pages made of the HTML report's parts."""
