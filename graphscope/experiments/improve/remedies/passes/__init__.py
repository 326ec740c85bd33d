"""The passes that a user may paste. Nothing imports them: their text is what is shown and run.

So each file holds only imports, of torch and ExecuTorch, and one class.
"""
