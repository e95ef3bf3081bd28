#include <ingot/ingot.hpp>

int main(int argc, char** argv) { return ingot::verify_main(argc, argv); }
