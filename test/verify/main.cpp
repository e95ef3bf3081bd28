#include <ingot/verify_program.hpp>

int main(int argc, char** argv) { return ingot::verify_main(argc, argv); }
