package main

import (
	"fmt"
	"go/ast"
	"go/build"
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"slices"
)

// mutation replaces some of a file's bytes.
type mutation struct {
	source   []byte
	at       token.Position
	old, new string
}

func (m mutation) String() string { return fmt.Sprintf("%s: %.60q to %q", m.at, m.old, m.new) }

func (m mutation) apply() []byte {
	return slices.Concat(m.source[:m.at.Offset], []byte(m.new), m.source[m.at.Offset+len(m.old):])
}

// replacements has what each operator or keyword may be turned into.
var replacements = map[token.Token][]string{
	token.EQL: {"!="}, token.NEQ: {"=="},
	token.LSS: {"<=", ">="}, token.LEQ: {"<", ">"}, token.GTR: {">=", "<="}, token.GEQ: {">", "<"},
	token.LAND: {"||"}, token.LOR: {"&&"}, token.NOT: {""},
	token.ADD: {"-"}, token.SUB: {"+"}, token.MUL: {"/"}, token.QUO: {"*"}, token.REM: {"*"},
	token.INC: {"--"}, token.DEC: {"++"}, token.ADD_ASSIGN: {"-=", "="}, token.SUB_ASSIGN: {"+=", "="},
	token.BREAK: {"continue"}, token.CONTINUE: {"break"},
}

// mutationsIn returns all mutations of the packages in some folders, in the order of their source.
func mutationsIn(folders []string) (all []mutation, err error) {
	for _, folder := range folders {
		pkg, err := build.ImportDir(folder, 0)
		if err != nil {
			return nil, err
		}
		for _, name := range pkg.GoFiles {
			name = filepath.Join(folder, name)
			source, err := os.ReadFile(name)
			if err != nil {
				return nil, err
			}
			found, err := mutationsOf(name, source)
			if err != nil {
				return nil, err
			}
			all = append(all, found...)
		}
	}
	return all, nil
}

// mutationsOf changes each operator in a file's functions, and takes out each call whose result is not used.
func mutationsOf(name string, source []byte) (found []mutation, err error) {
	positions := token.NewFileSet()
	file, err := parser.ParseFile(positions, name, source, 0)
	if err != nil {
		return nil, err
	}
	replace := func(at token.Pos, operator token.Token) {
		for _, other := range replacements[operator] {
			found = append(found, mutation{source, positions.Position(at), operator.String(), other})
		}
	}
	for _, declaration := range file.Decls {
		if _, isFunction := declaration.(*ast.FuncDecl); !isFunction {
			continue
		}
		for node := range ast.Preorder(declaration) {
			switch node := node.(type) {
			case *ast.BinaryExpr:
				replace(node.OpPos, node.Op)
			case *ast.UnaryExpr:
				replace(node.OpPos, node.Op)
			case *ast.IncDecStmt:
				replace(node.TokPos, node.Tok)
			case *ast.AssignStmt:
				replace(node.TokPos, node.Tok)
			case *ast.BranchStmt:
				replace(node.TokPos, node.Tok)
			case *ast.ExprStmt:
				at := positions.Position(node.Pos())
				found = append(found, mutation{source, at, string(source[at.Offset:positions.Position(node.End()).Offset]), ""})
			}
		}
	}
	return found, nil
}
