"""`upgrade`: check a program, edit a copy of it, and prove the result on the two builds."""
