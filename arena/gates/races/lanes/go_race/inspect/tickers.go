package main

import (
	"go/ast"
	"go/token"
	"go/types"
	"regexp"
)

// stoppable finds the variables and fields that some code of the package may stop: those that it uses
// for anything but assigning to them, receiving from them or resetting them.
func stoppable(files []*ast.File, info *types.Info) map[types.Object]bool {
	found, harmless := map[types.Object]bool{}, map[*ast.Ident]bool{}
	for _, file := range files {
		ast.Inspect(file, func(node ast.Node) bool {
			switch node := node.(type) {
			case *ast.AssignStmt:
				for _, target := range node.Lhs {
					harmless[lastName(target)] = true
				}
			case *ast.KeyValueExpr:
				harmless[lastName(node.Key)] = true
			case *ast.SelectorExpr:
				if node.Sel.Name == "C" || node.Sel.Name == "Reset" {
					harmless[lastName(node.X)] = true
				}
			case *ast.Ident:
				if !harmless[node] {
					found[info.Uses[node]] = true
				}
			}
			return true
		})
	}
	return found
}

// lastName is the `c` of `c` or of `a.b.c`.
func lastName(expression ast.Expr) *ast.Ident {
	if selector, ok := expression.(*ast.SelectorExpr); ok {
		return selector.Sel
	}
	name, _ := expression.(*ast.Ident)
	return name
}

// unstoppedTicker finds a new ticker that is put where nothing stops it, and from where it cannot escape.
// A timer is left alone: it fires once and is then freed.
func (l *linter) unstoppedTicker(target, value ast.Expr) {
	name := lastName(target)
	if name == nil || !l.isTimeCall(value, "NewTicker") {
		return
	}
	holder, ok := l.ObjectOf(name).(*types.Var)
	if !ok || holder.Exported() || holder.Parent() == holder.Pkg().Scope() || l.stoppable[holder] {
		return
	}
	l.findings = append(l.findings, finding{
		"unstopped-ticker",
		"nothing ever calls " + name.Name + ".Stop",
		[]site{{"ticker created", at(value.Pos()).Line}},
	})
}

// endlessLoop finds a loop that waits for ticks and has no way out. Stopping a ticker does not close its channel.
func (l *linter) endlessLoop(loop ast.Stmt) {
	var body *ast.BlockStmt
	switch loop := loop.(type) {
	case *ast.RangeStmt:
		if l.isTicks(loop.X) {
			body = loop.Body
		}
	case *ast.ForStmt:
		if loop.Cond == nil && l.receivesTicks(loop.Body) {
			body = loop.Body
		}
	}
	if body != nil && !canLeave(body, true) {
		l.findings = append(l.findings, finding{
			"endless-ticker-loop",
			"this loop has no way out, even if its ticker is stopped; select on a context or a done channel too",
			[]site{{"loop", at(loop.Pos()).Line}},
		})
	}
}

func (l *linter) isTimeCall(expression ast.Expr, function string) bool {
	call, ok := expression.(*ast.CallExpr)
	if !ok {
		return false
	}
	used, ok := l.Uses[lastName(call.Fun)].(*types.Func)
	return ok && used.FullName() == "time."+function
}

// isTicks says whether this is the channel of a ticker or of a timer.
func (l *linter) isTicks(expression ast.Expr) bool {
	field, ok := l.Uses[lastName(expression)].(*types.Var)
	return ok && field.IsField() && field.Pkg().Path() == "time" || l.isTimeCall(expression, "Tick")
}

func (l *linter) receivesTicks(body *ast.BlockStmt) (found bool) {
	ast.Inspect(body, func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.FuncLit, *ast.ForStmt, *ast.RangeStmt:
			return false
		case *ast.UnaryExpr:
			found = found || node.Op == token.ARROW && l.isTicks(node.X)
		}
		return !found
	})
	return found
}

var neverReturns = regexp.MustCompile(`^(panic|Panic.*|Fatal.*|Exit.*|Goexit|FailNow|Skip.*)$`)

// canLeave says whether node holds a way out of the loop around it. `breakLeaves` says whether a bare break is one.
func canLeave(node ast.Node, breakLeaves bool) (found bool) {
	ast.Inspect(node, func(inner ast.Node) bool {
		switch inner := inner.(type) {
		case *ast.FuncLit:
			return false
		case *ast.ForStmt, *ast.RangeStmt, *ast.SelectStmt, *ast.SwitchStmt, *ast.TypeSwitchStmt:
			if inner != node {
				found = found || canLeave(inner, false)
				return false
			}
		case *ast.ReturnStmt:
			found = true
		case *ast.BranchStmt:
			found = found || inner.Label != nil || inner.Tok == token.BREAK && breakLeaves
		case *ast.CallExpr:
			name := lastName(inner.Fun)
			found = found || name != nil && neverReturns.MatchString(name.Name)
		}
		return !found
	})
	return found
}
