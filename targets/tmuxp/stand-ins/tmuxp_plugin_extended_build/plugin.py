"""Stands in for the plugin that plugin-system.* names, and tells which hooks fired, in order."""

from tmuxp.plugin import TmuxpPlugin


class PluginExtendedBuild(TmuxpPlugin):
    def before_workspace_builder(self, session):
        self.fired = ["before_workspace_builder"]

    def on_window_create(self, window):
        self.fired.append("on_window_create")

    def after_window_finished(self, window):
        self.fired.append("after_window_finished")

    def before_script(self, session):
        print(*self.fired, "before_script", sep=", ")
