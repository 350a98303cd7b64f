"""This module declares what C and C++ compilers, and their build systems, need from the environment."""

from arena.toolchain import Toolchain

ENVIRONMENT = Toolchain(
    locations=("DEVELOPER_DIR", "VCPKG_ROOT"),
    defaults={"CONAN_HOME": "~/.conan2"},
    build_settings=("CCACHE_*", "CONAN_*", "VCPKG_*"),
    build_inputs=(
        *("CC", "CXX", "AR", "LD", "CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS", "LDLIBS"),
        *("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH", "PKG_CONFIG*", "CMAKE_*"),
        *("SDKROOT", "MACOSX_DEPLOYMENT_TARGET", "NIX_CFLAGS_*", "NIX_LDFLAGS*", "NIX_*_WRAPPER_*"),
    ),
)
