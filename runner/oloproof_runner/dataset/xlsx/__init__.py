"""Reads Excel workbooks. Importing its modules imports openpyxl."""
