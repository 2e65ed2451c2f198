"""Every question about the text of a program, answered on its syntax tree."""
