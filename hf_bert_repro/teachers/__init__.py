"""Teachers: what a student may ask of one, the implementation for BERT, and how `adapt` chooses one."""
