"""Arrays in files, as NumPy, MATLAB, Octave and spreadsheets save them."""
