"""Users' tables: their formats, their columns and the layouts that make items of them."""
