% Makes the Octave files in this folder: octave-cli make.m
real_ = [1.5 -2 0; 0 4.25 6];
complex_ = real_ + 1i * fliplr(real_);
single_ = single(complex_);
sparse_ = sparse(real_);
sparse_complex = sparse(complex_);
integers = int16(4 * real_);
cube = reshape(1:12, 2, 3, 2);
diagonal = eye(2, 3);
cells = {real_, "text"};
data.note = "text";
data.inner.b = real_;
last = real_';
save_header_format_string("# Created by Octave");
save("octave-text.mat");
save("-v7", "octave-v7.mat");
