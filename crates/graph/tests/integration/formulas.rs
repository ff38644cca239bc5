//! The formula language and its derivatives.

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use trimtab_graph::{
    Binary, Compiled, Expr, ExprMatrix, Formula, FormulaError, PrintedFormulas, Unary, derivatives,
};

fn parse(text: &str) -> Result<(Vec<Expr>, Expr), FormulaError> {
    let inputs = vec![Expr::symbol(), Expr::symbol()];
    let scope =
        [("x".to_owned(), inputs[0].clone().into()), ("θ_1".into(), inputs[1].clone().into())];
    Ok((inputs, Formula::parse(text, &scope)?.value))
}

fn evaluate(text: &str, arguments: [f64; 2]) -> f64 {
    let (inputs, output) = parse(text).unwrap();
    Compiled::new(&inputs, &[output]).evaluate(&arguments)[0]
}

#[test]
fn parser_applies_mathematical_precedence() {
    for (text, expected) in [
        ("1 + 2*3", 7.0),
        ("-x^2", -9.0),
        ("2^3^2", 512.0),
        ("2^-1*4", 2.0),
        ("x**2 − 1", 8.0),
        ("12/x/2", 2.0),
        ("10 - x - 2", 5.0),
        ("1.5e1 + .5 + 2E-1*5", 16.5),
        ("θ_1^3", -8.0),
        ("x > 1 or x > 5 and x > 7", 1.0),
        ("not x > 5 and θ_1 <= -2", 1.0),
        ("(x == 3) + (x != 3)*10", 1.0),
        ("select(x < 0, 1, 2) + clamp(x, 0, 1) + min(4, x, 5) + hypot(x, 4)", 11.0),
        ("wrap(x + 4*pi) + radians(180) - pi", 3.0),
    ] {
        assert!((evaluate(text, [3.0, -2.0]) - expected).abs() < 1e-12, "{text}");
    }
}

#[test]
fn parse_errors_name_and_locate_the_cause() {
    for (text, expected_span, expected_text) in [
        ("1 + θ_2", "θ_2", "did you mean `θ_1`"),
        ("sine(x)", "sine", "did you mean `sin`"),
        ("2 x", "x", "products with `*`"),
        ("atan2(x)", "atan2", "give it 2"),
        ("0 < x <= 1", "<=", "cannot be chained"),
        ("x and x > 1", "and", "needs a condition"),
        ("(x + 1", "(", "never closed"),
        ("x + 1)", ")", "unmatched"),
        ("x +", "", "missing"),
        ("x/(1 - 1)", "/", "division by zero"),
        ("x + sqrt(-1)", "sqrt", "NaN"),
        ("x = 1", "=", "unexpected"),
        ("0,5*x", ",", "operator"),
    ] {
        let error = parse(text).err().expect(text);
        assert_eq!(&text[error.span.clone()], expected_span);
        assert!(format!("{error}: {}", error.help).contains(expected_text), "{text}: {error:?}");
    }
}

#[test]
fn parser_rejects_deep_nesting_but_accepts_long_sums() {
    assert!(parse(&"(".repeat(100_000)).err().unwrap().message.contains("nested"));
    assert_eq!(evaluate(&vec!["x"; 200_000].join("+"), [1.0, 0.0]), 200_000.0);
}

#[test]
fn derivatives_match_central_differences() {
    for text in [
        "x*θ_1 - x/θ_1 + 1/x",
        "sin(x*θ_1)*cos(x) + tan(x)",
        "exp(-x^2)*ln(θ_1) + sqrt(x*θ_1)",
        "tanh(x - θ_1) + abs(x - θ_1) + floor(x)",
        "x^θ_1 + θ_1^1.7 + x^-3",
        "atan2(x, θ_1) + atan(x) + asin(x/2)*acos(θ_1/3)",
        "min(x^2, θ_1) + max(x, θ_1^2) + select(x < θ_1, x^3, -θ_1)",
        "hypot(x, θ_1) + wrap(7*x)",
    ] {
        let (inputs, output) = parse(text).unwrap();
        for (index, symbol) in inputs.iter().enumerate() {
            let derivative =
                Compiled::new(&inputs, &derivatives(std::slice::from_ref(&output), symbol));
            for arguments in [[0.3, 1.7], [1.2, 0.4], [0.9, 2.2]] {
                let evaluate_perturbed = |step: f64| {
                    let mut point = arguments;
                    point[index] += step;
                    evaluate(text, point)
                };
                let exact = derivative.evaluate(&arguments)[0];
                let numeric = (evaluate_perturbed(1e-6) - evaluate_perturbed(-1e-6)) / 2e-6;
                assert!(
                    (exact - numeric).abs() < 1e-7 * (1.0 + exact.abs()),
                    "{text} at {arguments:?}"
                );
            }
        }
    }
}

#[test]
fn derivative_of_quadratic_drag_is_zero_at_origin() {
    let (inputs, drag) = parse("x*hypot(x, θ_1) + x*abs(x) + abs(x)^1.5").unwrap();
    let derivative = derivatives(&[drag], &inputs[0]);
    assert_eq!(Compiled::new(&inputs, &derivative).evaluate(&[0.0, 0.0]), [0.0]);
}

#[test]
fn printed_formulas_parse_to_identical_values() {
    for seed in 0..200 {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let symbols = [("x".to_owned(), Expr::symbol()), ("y".to_owned(), Expr::symbol())];
        let mut pool = vec![
            symbols[0].1.clone(),
            symbols[1].1.clone(),
            (-1.5).into(),
            1e-7.into(),
            20.0.into(),
        ];
        for _ in 0..40 {
            let [a, b, c] = [(); 3].map(|()| pool.choose(&mut rng).unwrap().clone());
            let expression = match rng.random_range(0..4) {
                0 => a.unary(*Unary::ALL[..=Unary::Tanh as usize].choose(&mut rng).unwrap()),
                1 => a.select(b, c),
                _ => a.binary(*Binary::ALL.choose(&mut rng).unwrap(), b),
            };
            pool.extend(expression.as_constant().is_none().then_some(expression));
        }
        let formulas: Vec<_> = pool.iter().cloned().map(Formula::from).collect();
        let printed = PrintedFormulas::new(&formulas, &symbols, "v").unwrap();
        let mut scope: Vec<_> =
            symbols.iter().map(|(name, x)| (name.clone(), x.clone().into())).collect();
        for (name, text) in &printed.definitions {
            scope.push((name.clone(), Formula::parse(text, &scope).unwrap()));
        }
        let parsed: Vec<_> = printed
            .formulas
            .iter()
            .map(|text| Formula::parse(text, &scope).unwrap().value)
            .collect();
        let evaluate_bits = |outputs: &[Expr]| {
            let values = Compiled::new(&pool[..2], outputs).evaluate(&[0.7, -1.3]);
            values
                .into_iter()
                .map(|value| (!value.is_nan()).then_some(value.to_bits()))
                .collect::<Vec<_>>()
        };
        assert_eq!(evaluate_bits(&parsed), evaluate_bits(&pool), "{printed:?}");
    }
    assert_eq!(PrintedFormulas::new(&[Expr::symbol().into()], &[], "v"), None);
}

#[test]
fn gauss_jordan_solve_pivots_and_is_differentiable() {
    // [x 1; 1 0]·z = [2; 3] has z = [3, 2 − 3x], also where the first pivot is zero.
    let x = Expr::symbol();
    let matrix = ExprMatrix::new(2, 2, vec![x.clone(), 1.0.into(), 1.0.into(), 0.0.into()]);
    let z = matrix.solve_gauss_jordan(&ExprMatrix::new(2, 1, vec![2.0.into(), 3.0.into()]));
    let program = Compiled::new(
        std::slice::from_ref(&x),
        &[z.entries(), &derivatives(z.entries(), &x)].concat(),
    );
    assert_eq!(program.evaluate(&[0.0]), [3.0, 2.0, 0.0, -3.0]);
    assert_eq!(program.evaluate(&[4.0]), [3.0, -10.0, 0.0, -3.0]);
}
