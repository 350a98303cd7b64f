package main

import (
	"go/ast"
	"go/token"
	"go/types"
)

type site struct {
	What string `json:"what"`
	Line int    `json:"line"`
}

type finding struct {
	Kind    string `json:"kind"`
	Message string `json:"message"`
	Sites   []site `json:"sites"`
}

type linter struct {
	*types.Info
	stoppable map[types.Object]bool
	findings  []finding
}

func lint(file *ast.File, info *types.Info, stoppable map[types.Object]bool) []finding {
	l := &linter{info, stoppable, []finding{}}
	for _, declaration := range file.Decls {
		ast.Inspect(declaration, func(node ast.Node) bool {
			switch node := node.(type) {
			case *ast.GoStmt:
				l.addInGoroutine(node, declaration)
			case *ast.BlockStmt:
				l.doubleClose(node.List, declaration)
			case *ast.CaseClause:
				l.doubleClose(node.Body, declaration)
			case *ast.CommClause:
				l.doubleClose(node.Body, declaration)
			case *ast.AssignStmt:
				l.unstoppedTicker(node.Lhs[0], node.Rhs[0])
			case *ast.KeyValueExpr:
				l.unstoppedTicker(node.Key, node.Value)
			case *ast.ForStmt, *ast.RangeStmt:
				l.endlessLoop(node.(ast.Stmt))
			}
			return true
		})
	}
	return l.findings
}

// addInGoroutine finds a goroutine that counts itself. One that its starter has counted, and that adds for
// work of its own, is sound; so is one that waits for the group itself, or tells its starter that it has added.
func (l *linter) addInGoroutine(start *ast.GoStmt, function ast.Node) {
	literal, ok := start.Call.Fun.(*ast.FuncLit)
	if !ok {
		return
	}
	for index, statement := range literal.Body.List {
		call := callOf(statement)
		group := l.waitGroup(call, "Add")
		if group == nil || within(l.root(group), literal.Body) || isNegative(call.Args) {
			continue
		}
		countsItself := index == 0 || l.calls(literal.Body, group, "Done", token.NoPos)
		counted := l.calls(function, group, "Add", start.Pos()) && addsForOthers(literal.Body.List[index+1:])
		announced := l.signals(literal.Body.List[index+1:], group) && l.receivesBeforeWait(function, start, group)
		if countsItself && !counted && !announced && !l.calls(literal.Body, group, "Wait", token.NoPos) {
			l.findings = append(l.findings, finding{
				"add-in-goroutine",
				"Wait can return before this Add; call it before the go statement",
				[]site{{"Add", at(call.Pos()).Line}, {"goroutine started", at(start.Pos()).Line}},
			})
		}
	}
}

// addsForOthers says that the Add before these statements is not simply paired with a deferred Done.
func addsForOthers(after []ast.Stmt) bool {
	if len(after) == 0 {
		return true
	}
	deferred, ok := after[0].(*ast.DeferStmt)
	if !ok {
		return true
	}
	method, ok := deferred.Call.Fun.(*ast.SelectorExpr)
	return !ok || method.Sel.Name != "Done" || spawns(&ast.BlockStmt{List: after})
}

// signals says whether these statements send or close before the group's Done.
func (l *linter) signals(statements []ast.Stmt, group ast.Expr) bool {
	for _, statement := range statements {
		if _, sends := statement.(*ast.SendStmt); sends || l.closed(callOf(statement)) != nil {
			return true
		}
		if callOf(statement) != nil && l.calls(statement, group, "Done", token.NoPos) {
			break
		}
	}
	return false
}

func (l *linter) receivesBeforeWait(function ast.Node, start *ast.GoStmt, group ast.Expr) (found bool) {
	ast.Inspect(function, func(node ast.Node) bool {
		if receive, ok := node.(*ast.UnaryExpr); ok && receive.Op == token.ARROW && receive.Pos() > start.End() {
			found = found || !l.calls(function, group, "Wait", receive.Pos())
		}
		return !found
	})
	return found
}

// calls says whether a method of the group is called in node, but not in a goroutine that node starts.
func (l *linter) calls(node ast.Node, group ast.Expr, method string, before token.Pos) (found bool) {
	ast.Inspect(node, func(node ast.Node) bool {
		if start, ok := node.(*ast.GoStmt); ok && (before <= start.Pos() || before >= start.End()) {
			return false
		}
		if call, ok := node.(*ast.CallExpr); ok && (before == token.NoPos || call.Pos() < before) {
			other := l.waitGroup(call, method)
			found = found || other != nil && types.ExprString(other) == types.ExprString(group)
		}
		return !found
	})
	return found
}

// waitGroup is the receiver, if call is this method of a sync.WaitGroup.
func (l *linter) waitGroup(call *ast.CallExpr, method string) ast.Expr {
	if call == nil {
		return nil
	}
	if selector, ok := call.Fun.(*ast.SelectorExpr); ok {
		if used, ok := l.Uses[selector.Sel].(*types.Func); ok && used.FullName() == "(*sync.WaitGroup)."+method {
			return selector.X
		}
	}
	return nil
}

// doubleClose finds a close that is certain to panic if it is reached: the same channel was closed, or its
// close deferred, earlier in the same block, and nothing between them can have replaced it.
func (l *linter) doubleClose(block []ast.Stmt, function ast.Node) {
	for index, statement := range block {
		first := callOf(statement)
		if deferred, ok := statement.(*ast.DeferStmt); ok {
			first = deferred.Call
		}
		if channel := l.closed(first); channel != nil {
			if second := l.nextClose(channel, block[index+1:], function); second != nil {
				l.findings = append(l.findings, finding{
					"double-close",
					types.ExprString(channel) + " is closed twice, which panics",
					[]site{{"close", at(second.Pos()).Line}, {"other close", at(first.Pos()).Line}},
				})
			}
		}
	}
}

func (l *linter) nextClose(channel ast.Expr, after []ast.Stmt, function ast.Node) (second *ast.CallExpr) {
	variable := l.root(channel)
	_, bare := channel.(*ast.Ident)
	// Only a local variable that is never assigned again is sure to survive a call or a receive.
	private := bare && within(variable, function) && !l.changes(function, variable)
	for _, statement := range after {
		if _, labeled := statement.(*ast.LabeledStmt); labeled || l.changes(statement, variable) {
			return nil
		}
		unsure := false
		ast.Inspect(statement, func(node ast.Node) bool {
			switch node := node.(type) {
			case *ast.FuncLit:
				return false
			case *ast.UnaryExpr:
				unsure = unsure || !private && node.Op == token.ARROW
			case *ast.CallExpr:
				other := l.closed(node)
				same := other != nil && l.root(other) == variable && types.ExprString(other) == types.ExprString(channel)
				if same && !unsure && second == nil {
					second = node
				}
				unsure = unsure || !private && other == nil
			}
			return true
		})
		if second != nil || unsure {
			break
		}
	}
	return second
}

// closed is the channel, if call is the built-in close of a variable or of a field of one.
func (l *linter) closed(call *ast.CallExpr) ast.Expr {
	if call == nil || len(call.Args) != 1 || l.root(call.Args[0]) == nil {
		return nil
	}
	if name, ok := call.Fun.(*ast.Ident); ok && l.Uses[name] == types.Universe.Lookup("close") {
		return call.Args[0]
	}
	return nil
}

// changes says whether node assigns to the variable or a field of it, or takes its address.
func (l *linter) changes(node ast.Node, variable types.Object) (found bool) {
	ast.Inspect(node, func(node ast.Node) bool {
		var targets []ast.Expr
		switch node := node.(type) {
		case *ast.AssignStmt:
			targets = node.Lhs
		case *ast.RangeStmt:
			targets = []ast.Expr{node.Key, node.Value}
		case *ast.UnaryExpr:
			if node.Op == token.AND {
				targets = []ast.Expr{node.X}
			}
		}
		for _, target := range targets {
			found = found || l.root(target) == variable
		}
		return !found
	})
	return found
}

// root is the variable that `a` or `a.b.c` starts from, where it is used and not declared.
func (l *linter) root(expression ast.Expr) types.Object {
	switch expression := expression.(type) {
	case *ast.Ident:
		return l.Uses[expression]
	case *ast.SelectorExpr:
		return l.root(expression.X)
	case *ast.StarExpr:
		return l.root(expression.X)
	}
	return nil
}

func within(variable types.Object, node ast.Node) bool {
	return variable != nil && node.Pos() <= variable.Pos() && variable.Pos() < node.End()
}

func callOf(statement ast.Stmt) (call *ast.CallExpr) {
	if expression, ok := statement.(*ast.ExprStmt); ok {
		call, _ = expression.X.(*ast.CallExpr)
	}
	return call
}

func isNegative(arguments []ast.Expr) bool {
	if len(arguments) != 1 {
		return false
	}
	unary, ok := arguments[0].(*ast.UnaryExpr)
	return ok && unary.Op == token.SUB
}
