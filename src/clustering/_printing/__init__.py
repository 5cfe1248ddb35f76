"""The one printer: tables as text, as HTML and as frames, and the words and numbers in them."""
