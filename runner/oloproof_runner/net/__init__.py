"""The HTTP client for systems and models, with its retries, proxies and URL checks."""
