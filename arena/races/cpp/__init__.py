"""What the cpp-tsan lane knows of C and C++: their outline, their compilers, and their coverage files."""
