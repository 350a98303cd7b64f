cmake_minimum_required(VERSION 3.16)
project(tmuxdocs LANGUAGES CXX)

add_library(tmuxdocs STATIC src/arena.cpp src/tmux.cpp)
target_compile_features(tmuxdocs PUBLIC cxx_std_17)
target_include_directories(tmuxdocs PUBLIC src)

foreach(example IN ITEMS capture session)
  add_executable(${example} examples/${example}.cpp)
  target_link_libraries(${example} PRIVATE tmuxdocs)
endforeach()
