"""The scalar functions, which compare two columns row by row."""
