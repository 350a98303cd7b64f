#include "tmux.hpp"

#include <cstdio>
#include <stdexcept>

namespace tmux {
namespace {

// popen hands its line to a shell.
std::string shell_word(const std::string& text) {
  std::string word = "'";
  for (char c : text) word += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return word + "'";
}

}  // namespace

std::string Server::run(const std::vector<std::string>& command) const {
  std::string line = shell_word(program);
  if (!socket.empty()) line += " -S " + shell_word(socket);
  for (const auto& word : command) line += " " + shell_word(word);

  std::FILE* pipe = popen(line.c_str(), "r");
  if (!pipe) throw std::runtime_error("cannot start " + line);
  std::string output;
  for (int c; (c = std::fgetc(pipe)) != EOF;) output += static_cast<char>(c);
  if (pclose(pipe) != 0) throw std::runtime_error(line + " failed");
  return output.erase(output.find_last_not_of('\n') + 1);
}

}  // namespace tmux
