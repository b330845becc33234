"""The recipe of the atlas by which lesions are placed."""
